-- A small shop for the worked examples, in the place of a reader's dump. Its rows are computed, so the file is short.
CREATE DATABASE shop;
USE shop;

CREATE TABLE customer (
  id INT PRIMARY KEY,
  email VARCHAR(80) NOT NULL,
  name VARCHAR(60) NOT NULL,
  city VARCHAR(40) NOT NULL,
  UNIQUE KEY email (email),
  KEY name (name),
  KEY by_email (email)
);
CREATE TABLE product (
  id INT PRIMARY KEY,
  title VARCHAR(80) NOT NULL,
  category INT NOT NULL,
  price DECIMAL(8, 2) NOT NULL,
  KEY category (category)
);
CREATE TABLE orders (
  id INT AUTO_INCREMENT PRIMARY KEY,
  customer_id INT NOT NULL,
  product_id INT NOT NULL,
  status VARCHAR(10) NOT NULL,
  coupon VARCHAR(12),
  placed DATETIME NOT NULL,
  amount DECIMAL(8, 2) NOT NULL,
  KEY placed (placed),
  KEY amount (amount),
  FOREIGN KEY (product_id) REFERENCES product (id)
);

CREATE TABLE digit (d INT);
INSERT INTO digit VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);
CREATE VIEW counting AS
  SELECT 1 + a.d + 10 * b.d + 100 * c.d + 1000 * e.d + 10000 * f.d AS n
  FROM digit a, digit b, digit c, digit e, digit f WHERE f.d < 2;
INSERT INTO customer
  SELECT n, CONCAT('user', n, '@example.com'), CONCAT('Customer ', CRC32(n) % 1500), CONCAT('Town ', n % 40)
  FROM counting WHERE n <= 2000;
INSERT INTO product SELECT n, CONCAT('Product ', n), n % 25, 1 + CRC32(n) % 9000 / 100 FROM counting WHERE n <= 500;
INSERT INTO orders
  SELECT n, 1 + CRC32(n) % 2000, 1 + CRC32(-n) % 500, IF(n % 50, 'shipped', 'open'),
         IF(n % 10, NULL, CONCAT('SAVE', n % 700)), '2024-01-01' + INTERVAL n * 25 MINUTE, 1 + CRC32(n * 7) % 20000 / 100
  FROM counting ORDER BY n;
DROP VIEW counting;
DROP TABLE digit;
